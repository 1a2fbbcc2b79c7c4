-- The first `items_epoch` whose items were given out while a new attempt could still replace them.
ALTER TABLE jobs ADD COLUMN read_epoch BIGINT;

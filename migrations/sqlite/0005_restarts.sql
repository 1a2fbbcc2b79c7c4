-- A job with no journal starts over in each attempt. If an earlier one left items, the new ones
-- wait in `runs` under the feed 'staged' until their attempt has ended.
ALTER TABLE jobs ADD COLUMN staged_lines BIGINT NOT NULL DEFAULT 0;
-- The epoch whose items are shown. A reader who finds it changed must begin again.
ALTER TABLE jobs ADD COLUMN items_epoch BIGINT NOT NULL DEFAULT 1;

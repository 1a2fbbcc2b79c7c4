//! Items into files.

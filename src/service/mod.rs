//! Projects, jobs and realtime calls.

-- When each spider last finished a job, in one step however long its history is.
CREATE INDEX jobs_successes ON jobs (project, spider, finished_at) WHERE state = 'finished';

-- One row per run of `analyze`.
select
    run_id, -- Counted from 1
    to_timestamp(started_at) as started_at, -- When it began
    seconds, -- How long it took, up to its commit
    paths, -- The paths that it was given
    files_read, -- Files that were new or had changed
    files_skipped, -- Files that had been read before
    new_requests, -- Calls added
    duplicates, -- Records of calls that were already counted
    rejects, -- Records that could not be used
    version -- The version of cachewhy
from internal.runs

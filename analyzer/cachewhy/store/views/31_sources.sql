-- One row per log that has been read. Each member of an archive is a log.
with kept as (
    select source_file, count(*) as requests from internal.calls group by source_file
),

rejected as (
    select source_file, count(*) as rejects from internal.rejects group by source_file
)

select
    source_file, -- The log. What a file held before it was rotated has "(as of run N)" after the name
    format, -- The format found; NULL if none was
    records, -- The calls or usage rows read from it
    coalesce(requests, 0) as requests, -- The calls whose fullest record it has
    failed_calls, -- Calls that ended in an error, and are in no ratio
    replayed_responses, -- Answers from a gateway's own response cache, which never reached the provider
    coalesce(rejects, 0) + coalesce(unlisted_rejects, 0) as rejects, -- Records that could not be used
    notes, -- What to know about this log
    run_id -- The run that last read it
from internal.logs
left join kept using (source_file)
left join rejected using (source_file)

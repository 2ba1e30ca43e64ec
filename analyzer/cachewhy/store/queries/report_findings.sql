-- One row per finding, with the place in its example request and the longest streak while it lasted.
with longest as (
    select finding_id, max_by({'kind': kind, 'requests': requests, 'started_at': started_at}, requests) as streak
    from streaks
    join internal.findings using (template_id)
    where coalesce(epoch(ended_at) >= first_at and epoch(started_at) <= last_at, true)
    group by finding_id
)

select
    findings.*,
    path,
    char_offset,
    token_index,
    change,
    was,
    now,
    caret,
    streak
from findings
left join internal.calls on request_id = example_request_id and calls.cause = findings.cause
left join longest on longest.finding_id = findings.finding_id
order by rank

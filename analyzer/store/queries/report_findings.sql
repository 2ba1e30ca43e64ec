-- One row per finding, with the place in its example request and its template's longest streak.
with longest as (
    select template_id, max_by({'kind': kind, 'requests': requests, 'started_at': started_at}, requests) as streak
    from streaks
    group by template_id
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
left join longest on longest.template_id = findings.template_id
order by rank

-- One row per finding with a streak: the longest of its template while it lasted, or the first of several.
select
    finding_id,
    max_by({'kind': kind, 'requests': requests, 'started_at': started_at}, (requests, -streak_no)) as streak
from streaks
join internal.findings using (template_id)
where coalesce(epoch(ended_at) >= first_at and epoch(started_at) <= last_at, true)
group by finding_id

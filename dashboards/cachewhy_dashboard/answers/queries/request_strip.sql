-- At most $most of the selected calls, evenly spaced, in order.
with numbered as (
    select call_no, row_number() over (order by started_at, call_no) - 1 as place, count(*) over () as calls
    from requests
),

kept as (
    select call_no, place from numbered where place % ceil(calls / $most)::bigint = 0
)

select request_id, started_at, cause
from requests
join kept using (call_no)
order by place

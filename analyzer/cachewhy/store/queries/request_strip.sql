-- At most $most of the selected calls, evenly spaced, in order.
with numbered as (
    select call_no, row_number() over (order by started_at, call_no) - 1 as place, count(*) over () as calls
    from selected_calls
),

kept as (
    select call_no, place from numbered where place % ceil(calls / $most)::bigint = 0
)

select request_id, to_timestamp(started_at) as started_at, cause
from selected_calls
join kept using (call_no)
order by place

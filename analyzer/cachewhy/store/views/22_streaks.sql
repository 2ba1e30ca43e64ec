-- One row per run of three or more calls in a row, within one template and model, that fail in the same way.
select
    any_value(template_id) as template_id, -- The prompt template
    any_value(model) as model, -- The model
    any_value(streak_kind)
        as kind, -- creation_only (wrote, read nothing), stalled (reads stuck, writes unread) or no_read (no writes reported)
    arg_min(request_id, (call_no != streak_no, started_at, call_no)) as first_request_id, -- The first call
    min(started_at) as started_at, -- When that began
    max(started_at) as ended_at, -- When the last call began
    count(*) as requests, -- The number of calls
    sum(wasted_write_usd) as wasted_write_usd, -- Paid for unread writes above the input price
    streak_no -- Joins to `requests`
from selected_requests
where streak_no is not null
group by streak_no
having count(*) >= 3

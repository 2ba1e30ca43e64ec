-- One row per run of three or more calls in a row, within one template and model, that fail in the same way.
with runs as (
    select
        streak_no,
        any_value(template_id) as template_id,
        any_value(model) as model,
        any_value(streak_kind) as kind,
        coalesce(min(call_no) filter (call_no = streak_no), arg_min(call_no, started_at), min(call_no)) as first_call_no,
        min(started_at) as started_at,
        max(started_at) as ended_at,
        count(*) as requests,
        sum(wasted_write_usd) as wasted_write_usd
    from requests
    where streak_no is not null
    group by streak_no
    having count(*) >= 3
)

select
    runs.template_id, -- The prompt template
    runs.model, -- The model
    kind, -- creation_only (wrote, read nothing), stalled (reads stuck, writes unread) or no_read (no writes reported)
    first_call.request_id as first_request_id, -- The first call
    runs.started_at, -- When that began
    ended_at, -- When the last call began
    requests, -- The number of calls
    wasted_write_usd, -- Paid for unread writes above the input price
    runs.streak_no -- Joins to `requests`
from runs
join internal.calls as first_call on first_call.call_no = first_call_no

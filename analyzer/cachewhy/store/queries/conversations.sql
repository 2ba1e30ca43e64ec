-- One row per conversation, those that lost the most tokens first. Without an id in the log, a conversation is the
-- calls that open with the same instructions and first message, and grow.
with runs as (
    select
        conversation,
        min(call_no) as first_call_no,
        count(*) as turns,
        count(*) filter (lost_tokens > 0) as rebuilds,
        sum(lost_tokens)::bigint as lost_tokens
    from selected_calls
    where conversation is not null or opening is not null
    group by conversation, case when conversation is null then opening end
    having count(*) > 1 and (conversation is not null or min(prompt_tokens) < max(prompt_tokens))
    order by sum(lost_tokens) desc nulls last, turns desc, first_call_no
    limit $most
)

select runs.* exclude (first_call_no), request_id, template_id, to_timestamp(started_at) as started_at
from runs
join internal.calls on call_no = first_call_no
order by runs.lost_tokens desc nulls last, turns desc, first_call_no

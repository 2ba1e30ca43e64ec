-- One row per conversation, those that lost the most tokens first, with its first request. Without an id in the log, a
-- conversation is the calls that the bodies show to go on from one another.
with runs as (
    select
        conversation,
        arg_min(call_no, (coalesce(epoch_us(started_at), 0), call_no)) as first_call_no,
        count(*) as turns,
        count(*) filter (lost_tokens > 0) as rebuilds,
        sum(lost_tokens)::bigint as lost_tokens
    from requests
    where conversation is not null or thread_id is not null
    group by conversation, case when conversation is null then thread_id end
    having count(*) > 1 and (conversation is not null or min(prompt_tokens) < max(prompt_tokens))
    order by sum(lost_tokens) desc nulls last, turns desc, first_call_no
    limit $most
)

select runs.* exclude (first_call_no), request_id, template_id, started_at
from runs
join requests on call_no = first_call_no
order by runs.lost_tokens desc nulls last, turns desc, first_call_no

-- The calls, with the columns that spent.sql sums.
select
    {by} as grouped_by, template_id, template_id as subject, model, 1 as requests,
    epoch(usual_time(started_at, flags)) as moment,
    uncached_tokens, write_tokens, long_write_tokens, read_tokens, output_tokens,
    input_price, write_price, long_write_price, read_price, output_price,
    cost_usd,
    avoidable_cost(saving_usd, cause, input_cost_usd) as avoidable_usd,
    is_unexplained(avoidable_usd, cause, has_body) as is_unexplained
from selected_requests
left join selected_call_savings using (call_no)

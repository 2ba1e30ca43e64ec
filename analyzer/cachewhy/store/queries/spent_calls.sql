-- The calls, with the columns that spent.sql sums.
select
    {by} as grouped_by, template_id, template_id as subject, model, 1 as requests, epoch(started_at) as moment,
    uncached_tokens, write_tokens, long_write_tokens, read_tokens, output_tokens,
    input_price, write_price, long_write_price, read_price, output_price,
    cost_usd, avoidable_usd, is_unexplained(avoidable_usd, cause, has_body) as is_unexplained
from requests
join (
    select call_no, input_price, write_price, long_write_price, read_price, output_price from selected_calls
) using (call_no)
where not has_stray_time

-- The rows of aggregate exports, with the columns that spent.sql sums.
select
    {by} as grouped_by, null::varchar as template_id, provider as subject, model, requests, started_at as moment,
    prompt_tokens - coalesce(read_tokens, 0) - coalesce(write_tokens, 0) as uncached_tokens,
    write_tokens, long_write_tokens, read_tokens, output_tokens,
    input_price, write_price, long_write_price, read_price, output_price,
    input_cost(
        prompt_tokens, read_tokens, write_tokens, long_write_tokens,
        input_price, read_price, write_price, long_write_price
    ) + coalesce(output_tokens, 0) * output_price / 1e6 + coalesce(web_searches * search_price / 1e3, 0) as cost_usd,
    null::double as avoidable_usd, true as is_unexplained
from selected_buckets

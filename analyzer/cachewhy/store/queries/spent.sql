-- The fields of store.comparison.Spent. What a call was billed beyond its tokens' list prices, or below them, is spread
-- over those prices. A model with a billed cost and no list price has one price for all its tokens.
with counted as (
    select
        *,
        coalesce(long_write_tokens, 0) as long_write,
        coalesce(write_tokens, 0) - long_write as write,
        coalesce(read_tokens, 0) as read,
        coalesce(output_tokens, 0) as output,
        coalesce(input_price, 1) as p_input,
        coalesce(write_price, p_input) as p_write,
        coalesce(long_write_price, p_write) as p_long_write,
        coalesce(read_price, p_input) as p_read,
        coalesce(output_price, 1) as p_output,
        uncached_tokens * p_input + write * p_write + long_write * p_long_write + read * p_read + output * p_output
        as listed,
        coalesce(cost_usd / nullif(listed, 0), 0) as scale,
        -- NULL for a row that does not count. With a filter, DuckDB would hash the calls and not their few savings.
        case when moment >= $first and moment < $last and cost_usd is not null then moment >= $middle end as is_later
    from (
{rows}
    )
)

select
    grouped_by, template_id, subject, is_later, model,
    case when count(requests) = count(*) then sum(requests)::bigint end,
    [sum(uncached_tokens), sum(write), sum(long_write), sum(read), sum(output)]::bigint[],
    [
        sum(case when listed = 0 then cost_usd else uncached_tokens * p_input * scale end), sum(write * p_write * scale),
        sum(long_write * p_long_write * scale), sum(read * p_read * scale), sum(output * p_output * scale)
    ],
    [avg(p_input * scale), avg(p_write * scale), avg(p_long_write * scale), avg(p_read * scale), avg(p_output * scale)],
    coalesce(sum(avoidable_usd), 0),
    sum(is_unexplained::integer * coalesce(requests, 1))::bigint
from counted
group by grouped_by, template_id, subject, is_later, model
having count(is_later) > 0
order by all

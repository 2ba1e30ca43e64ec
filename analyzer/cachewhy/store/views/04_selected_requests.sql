-- One row per selected call, with every column of `requests` but `avoidable_usd`; query `requests` instead.
-- That column takes a join, which would cost most of the other views and queries more than all their own work.
with calls as (
    select
        *,
        unread_tokens > 0 and coalesce(expires_at > (select newest_at from internal.state), true) as is_pending,
        input_cost(
            prompt_tokens, read_tokens, write_tokens, long_write_tokens,
            input_price, read_price, write_price, long_write_price
        ) as input_cost_usd,
        input_cost(prompt_tokens, repeated_tokens, 0, 0, input_price, read_price, 0, 0) as input_floor_usd,
        list_cost(selected_calls) as list_usd
    from selected_calls
)

select
    * replace (
        to_timestamp(started_at) as started_at,
        string_split(tags, chr(31)) as tags,
        billed_usd is null and (is_price_estimated or flags & 65536 != 0) as is_price_estimated
    ),
    prompt_tokens - coalesce(read_tokens, 0) - coalesce(write_tokens, 0) as uncached_tokens,
    coalesce(billed_usd, list_usd) as cost_usd,
    prompt_tokens * input_price / 1e6 - input_cost_usd as caching_gain_usd,
    cost_usd - (input_cost_usd - input_floor_usd) * billed_share(billed_usd, list_usd) as floor_usd,
    case when is_pending then 0 else unread_tokens end as unread_write_tokens,
    unread_tokens - unread_write_tokens as pending_write_tokens,
    write_cost(unread_write_tokens, write_tokens, long_write_tokens, write_price, long_write_price) as unread_write_usd,
    unread_write_usd - unread_write_tokens * input_price / 1e6 as wasted_write_usd,
    flags & 1 != 0 as has_contradictory_counts,
    flags & 32 != 0 as is_cut,
    flags & 64 != 0 as is_rebuilt,
    flags & 128 != 0 as has_estimated_writes,
    flags & 4096 != 0 as has_stray_time,
    flags & 8192 != 0 as has_impossible_output,
    dialect is not null as has_body,
    coalesce(marking = 'not logged', false) as lacks_markers
from calls

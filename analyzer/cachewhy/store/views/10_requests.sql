-- One row per successful model call.
with calls as (
    select
        *,
        unread_tokens > 0 and coalesce(expires_at > (select newest_at from internal.state), true) as is_pending,
        input_cost(
            prompt_tokens, read_tokens, write_tokens, long_write_tokens,
            input_price, read_price, write_price, long_write_price
        ) as input_usd
    from selected_calls
),

settled as (
    select
        *,
        case when is_pending then 0 else unread_tokens end as expired_tokens,
        write_cost(expired_tokens, write_tokens, long_write_tokens, write_price, long_write_price) as expired_usd
    from calls
)

select
    request_id, -- The provider's response id, else the log's own id, else a hash of its time, model and counts
    to_timestamp(started_at) as started_at, -- When the call began; NULL if the log does not say
    provider, -- Who served the call
    model, -- The model, as the response names it
    template_id, -- The prompt template
    prompt_tokens, -- Uncached + read + written input tokens
    prompt_tokens - coalesce(read_tokens, 0) - coalesce(write_tokens, 0) as uncached_tokens, -- Input at the plain price
    read_tokens, -- Input read from the cache; NULL if not reported
    write_tokens, -- Input written to the cache; NULL if not reported
    long_write_tokens, -- The part of the write that has the long lifetime
    output_tokens, -- Output, reasoning included
    coalesce(billed_usd, list_cost(settled)) as cost_usd, -- As billed if the log says, else at list prices; NULL for an unknown model
    input_usd as input_cost_usd, -- The input's cost at list prices
    prompt_tokens * input_price / 1e6 - input_usd as caching_gain_usd, -- What caching saved; negative where it lost
    coalesce(saving_usd, case when cause != 'unknown' and input_usd is not null then 0 end)
        as avoidable_usd, -- Estimate of what the call would have cost less with its template's plan; NULL where that cannot be told
    coalesce(billed_usd, list_cost(settled))
    - (input_usd - input_cost(prompt_tokens, repeated_tokens, 0, 0, input_price, read_price, 0, 0)) * billed_share(settled)
        as floor_usd, -- Estimate of its cost if every repeated token were read and no write paid for
    cause, -- Why the call read what it did; see docs/causes
    reference_request_id, -- The earlier call whose cached prefix this one should have read
    repeated_tokens, -- Estimate of the tokens that were sent before, whether they were read or not
    lost_tokens, -- Estimate of the tokens that the cause kept from being read
    idle_seconds, -- The time since the prefix was last used; for a cold start, the template
    detail, -- The setting, model or scope that changed, or the provider's own diagnosis
    predicted_read_tokens, -- What the model of the cache expected the call to read
    expired_tokens as unread_write_tokens, -- Written tokens that expired or were written again before any read
    unread_tokens - expired_tokens as pending_write_tokens, -- Written tokens not yet read but still alive
    expired_usd as unread_write_usd, -- All that was paid for the unread writes
    expired_usd - expired_tokens * input_price / 1e6 as wasted_write_usd, -- The part of that above the input price
    is_inferred, -- Whether the cause and the unread writes are estimates from counts alone
    is_read_unexplained, -- Whether no logged write explains the read
    flags & 1 != 0 as has_contradictory_counts, -- Whether the logged counts did not add up
    flags & 4096 != 0 as has_stray_time, -- Whether its time is far from all others, and so moves no period or pace
    flags & 8192 != 0 as has_impossible_output, -- Whether the logged output count was far too large, and is left out
    flags & 128 != 0 as has_estimated_writes, -- Whether the write count was worked out from a cost
    billed_usd is null and (is_price_estimated or flags & 65536 != 0)
        as is_price_estimated, -- Whether the price list has no exact entry, or the log no lifetime for the writes
    dialect is not null as has_body, -- Whether the request body was logged
    flags & 32 != 0 as is_cut, -- Whether the logger truncated or redacted the body
    flags & 64 != 0 as is_rebuilt, -- Whether the logger rebuilt the body, and may have lost markers and key order
    coalesce(marking = 'not logged', false) as lacks_markers, -- Whether the call used a cache that needs markers, and its logged body has none
    tier, -- A price tier other than the standard one, such as batch
    scope, -- The provider's cache boundary: workspace, region, upstream or cache key
    api_key, -- The key's name, or a hash of it
    service, -- The application that made the call
    team, -- The team that the log names
    end_user, -- The end user or tenant
    project, -- The project, or a coding agent's folder
    agent, -- The agent or function that made the call
    client, -- The SDK, framework or coding agent
    client_version, -- Its version
    route, -- The deployment or host that served the call
    conversation, -- The conversation or session, if the log names it
    thread_id, -- Equal for the turns of one conversation, as the bodies show it, whether or not the log names it
    continues_conversation, -- Whether an earlier call was its previous turn
    string_split(tags, chr(31)) as tags, -- Labels from the log, as a list
    first_token_ms, -- Time to the first token
    duration_ms, -- Time to the last token
    streak_kind, -- The kind of run that the call is part of, however short
    streak_no, -- Equal for the calls of one such run
    call_no, -- The order in which calls were stored
    format, -- The format of the log
    source_file, -- The log that the call came from
    source_line -- The line in it, from 1
from settled
left join (
    select call_no, sum(saving_usd) as saving_usd from selected_savings where finding_id is not null group by call_no
) using (call_no)

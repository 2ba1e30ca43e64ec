-- One row per successful model call.
select
    request_id, -- The provider's response id, else the log's own id, else a hash of its time, model and counts
    started_at, -- When the call began; NULL if the log does not say
    provider, -- Who served the call
    model, -- The model, as the response names it
    template_id, -- The prompt template
    prompt_tokens, -- Uncached + read + written input tokens
    uncached_tokens, -- Input at the plain price
    read_tokens, -- Input read from the cache; NULL if not reported
    write_tokens, -- Input written to the cache; NULL if not reported
    long_write_tokens, -- The part of the write that has the long lifetime
    output_tokens, -- Output, reasoning included
    cost_usd, -- As billed if the log says, else at list prices; NULL for an unknown model
    input_cost_usd, -- The input's cost at list prices
    caching_gain_usd, -- What caching saved; negative where it lost
    avoidable_cost(saving_usd, cause, input_cost_usd)
        as avoidable_usd, -- Estimate of what the call would have cost less with its template's plan; NULL where that cannot be told
    floor_usd, -- Estimate of its cost if every repeated token were read and no write paid for
    cause, -- Why the call read what it did; see docs/causes
    reference_request_id, -- The earlier call whose cached prefix this one should have read
    repeated_tokens, -- Estimate of the tokens that were sent before, whether they were read or not
    lost_tokens, -- Estimate of the tokens that the cause kept from being read
    idle_seconds, -- The time since the prefix was last used; for a cold start, the template
    detail, -- The setting, model or scope that changed, or the provider's own diagnosis
    predicted_read_tokens, -- What the model of the cache expected the call to read
    unread_write_tokens, -- Written tokens that expired or were written again before any read
    pending_write_tokens, -- Written tokens not yet read but still alive
    unread_write_usd, -- All that was paid for the unread writes
    wasted_write_usd, -- The part of that above the input price
    is_inferred, -- Whether the cause and the unread writes are estimates from counts alone
    is_read_unexplained, -- Whether no logged write explains the read
    has_contradictory_counts, -- Whether the logged counts did not add up
    has_stray_time, -- Whether its time is far from all others, and so moves no period or pace
    has_impossible_output, -- Whether the logged output count was far too large, and is left out
    has_estimated_writes, -- Whether the write count was worked out from a cost
    is_price_estimated, -- Whether the price list has no exact entry, or the log no lifetime for the writes
    has_body, -- Whether the request body was logged
    is_cut, -- Whether the logger truncated or redacted the body
    is_rebuilt, -- Whether the logger rebuilt the body, and may have lost markers and key order
    lacks_markers, -- Whether the call used a cache that needs markers, and its logged body has none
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
    tags, -- Labels from the log, as a list
    first_token_ms, -- Time to the first token
    duration_ms, -- Time to the last token
    streak_kind, -- The kind of run that the call is part of, however short
    streak_no, -- Equal for the calls of one such run
    call_no, -- The order in which calls were stored
    format, -- The format of the log
    source_file, -- The log that the call came from
    source_line -- The line in it, from 1
from selected_requests
left join selected_call_savings using (call_no)

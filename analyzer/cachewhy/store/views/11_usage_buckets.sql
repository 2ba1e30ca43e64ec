-- One row per row of an aggregate export. Never add these to `requests`, which may cover the same calls.
with buckets as (
    select
        *,
        input_cost(
            prompt_tokens, read_tokens, write_tokens, long_write_tokens,
            input_price, read_price, write_price, long_write_price
        ) as input_usd
    from selected_buckets
)

select
    to_timestamp(started_at) as started_at, -- The start of the period
    to_timestamp(ended_at) as ended_at, -- Its end
    provider, -- Whose export it is
    model, -- NULL unless the export was grouped by model
    requests, -- The number of calls; NULL if the export does not say
    prompt_tokens, -- Uncached + read + written input tokens
    prompt_tokens - coalesce(read_tokens, 0) - coalesce(write_tokens, 0) as uncached_tokens, -- Input at the plain price
    read_tokens, -- Input read from the cache; NULL if not reported
    write_tokens, -- Input written to the cache; NULL if not reported
    long_write_tokens, -- The part of the write that has the long lifetime
    output_tokens, -- Output, reasoning included
    input_usd + coalesce(output_tokens, 0) * output_price / 1e6
    + coalesce(web_searches * search_price / 1e3, 0) as cost_usd, -- At list prices; NULL for an unknown model
    prompt_tokens * input_price / 1e6 - input_usd as caching_gain_usd, -- What caching saved; negative where it lost
    write_cost(write_tokens, write_tokens, long_write_tokens, write_price, long_write_price) as write_usd, -- Paid for writes
    (write_price - input_price) / 1e6 as write_premium_usd, -- What one default write costs above the input price
    tier, -- A price tier other than the standard one, such as batch
    scope, -- The workspace or project
    api_key, -- The key's name or id
    service, -- The application, where a table of totals names it
    source_file, -- The export that the row came from
    source_line -- The line in it, from 1
from buckets

-- One row per model and workspace in the aggregate exports: `usage_period_waste` in sum.
select
    provider, -- Whose export it is
    model, -- The model
    scope, -- The workspace or project
    sum(least_unread_write_tokens)::bigint as least_unread_write_tokens, -- Writes that no read can have redeemed
    sum(least_wasted_write_usd) as least_wasted_write_usd -- A lower bound on what those cost above the input price
from usage_period_waste
group by all

-- One row per call of some templates, with what faults are sought in. A call with a stray time dates no fault.
select
    call_no, template_id, provider, model, retention, started_at,
    dialect is not null and flags & 16 = 0 and read_tokens is not null as has_body,
    case when started_at is null then hash(source_file) else 0 end as clock,
    coalesce(started_at, source_line) as position,
    prompt_tokens, read_tokens, write_tokens, long_write_tokens,
    input_price, read_price, write_price, long_write_price,
    billed_share(billed_usd, list_cost(calls)) as billed_share,
    cause, change, lost_tokens, unread_tokens, idle_seconds, thread_id, lead_id, is_inferred, is_read_unexplained,
    coalesce(is_expected, false) as is_expected,
    coalesce(is_in_head, false) as is_in_head,
    coalesce(continues_conversation, false) as continues_conversation,
    coalesce(unread_tokens > 0 and coalesce(expires_at > (select newest_at from internal.state), true), false) as is_pending,
    case when variant is not null then hash(variant, model, scope, settings) end as head,
    -- Caching nothing, and caching the instructions but not the turns, are two faults.
    case when lost_tokens > 0 then hash(
        cause, change, split_part(split_part(path, '[', 1), '.', 1), cause = 'no_breakpoint' and read_tokens > 0
    ) end as symptom,
    case when dialect is not null then hash(
        call_no, cause, lost_tokens, round(read_price / input_price, 4), round(write_price / input_price, 4),
        round(long_write_price / input_price, 4)
    ) >> 24 end as digest
from internal.calls
where template_id in (select unnest($templates::varchar[])) and flags & 4096 = 0

-- The stored calls that a window must replay beside its new ones: all since $replay_from, each template's latest, and
-- the last older call to hold anything that a call being judged could have read, however long ago it expired.
with own as not materialized (
    select * from internal.calls
    where $templates::varchar[] is null or template_id in (select unnest($templates::varchar[]))
),

judged as (
    select template_id, wording, variant, cached_prefix, conversation, null as reference_request_id from fresh
    union all
    select template_id, wording, variant, cached_prefix, conversation, reference_request_id
    from own
    where started_at >= $start and started_at < $stop
),

older as not materialized (
    select * from internal.calls where started_at < $replay_from
),

holders as (
    select unnest(max_by(call_no, started_at, $recent)) as call_no
    from older where template_id in (select template_id from judged) group by template_id, model
    union all
    select max_by(call_no, started_at)
    from older where wording in (select wording from judged) group by wording, model
    union all
    select max_by(call_no, started_at)
    from older where variant in (select variant from judged) group by variant, model, scope, settings
    union all
    select max_by(call_no, started_at)
    from older where cached_prefix in (select cached_prefix from judged) group by cached_prefix, model, scope, settings
    union all
    select max_by(call_no, started_at)
    from older where last_block in (select block_id from fresh_blocks) group by last_block, template_id
    union all
    select max_by(call_no, started_at)
    from older where conversation in (select conversation from judged) group by conversation, template_id
    union all
    select call_no from older where request_id in (select reference_request_id from judged)
)

select * from own where started_at >= $replay_from and started_at < $stop
union all
select * from older where call_no in (select call_no from holders)
union all
select * from own
where started_at is null and $has_untimed and ($judges_all or source_file in (select source_file from fresh))

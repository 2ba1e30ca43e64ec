-- What a verdict says of a call's conversation, and of the text that it repeats.
alter table internal.calls rename column unshared_tail_blocks to passing_blocks;
alter table internal.calls rename column dropped_tokens to repeated_tokens;
alter table internal.calls add column added_blocks bigint;
alter table internal.calls add column thread_id bigint;
alter table internal.calls add column lead_id bigint;
alter table internal.calls add column marking varchar;
alter table internal.calls add column continues_conversation boolean;
alter table internal.displaced rename column unshared_tail_blocks to passing_blocks;
alter table internal.displaced rename column dropped_tokens to repeated_tokens;
alter table internal.displaced add column added_blocks bigint;
alter table internal.displaced add column thread_id bigint;
alter table internal.displaced add column lead_id bigint;
alter table internal.displaced add column marking varchar;
alter table internal.displaced add column continues_conversation boolean;

-- A template's plan over one phase: see analyzer/cachewhy/plans/steps.py. `phase_id` is its first call's number.
create table internal.layouts (
    phase_id bigint,
    template_id varchar,
    first_at double,
    last_at double,
    fingerprint bigint,
    layout varchar
);

-- What each step of a plan changes, per call. The dollars follow from the tokens, so new prices need no replay.
create table internal.planned as
select
    call_no,
    savings.template_id,
    started_at,
    null::bigint as phase_id,
    0::bigint as step_no,
    finding_id,
    is_affected,
    is_affected as is_typical,
    saving_usd,
    null::bigint as prompt_change,
    null::bigint as read_change,
    null::bigint as write_change,
    null::bigint as long_write_change
from internal.savings
join internal.findings
    on findings.template_id = savings.template_id and findings.cause = savings.cause and fix_name = savings.fix
where coalesce(started_at >= first_at - case when is_affected or savings.cause = 'write_not_reused' then 0 else 3600 end, true);
drop table internal.savings;
alter table internal.planned rename to savings;
drop macro if exists counts_for_finding;

alter table internal.findings rename column counted_until to last_at;
alter table internal.findings drop column pace;
alter table internal.findings add column usd_per_day double;
alter table internal.findings add column steps varchar[];

-- After calls lost their text, and before any is deleted: removes every excerpt of that text.
update internal.alerts set payload = json_merge_patch(payload, '{"with_text":null}');

update internal.calls set was = null
where was is not null and coalesce(reference_request_id, '') not in (select request_id from internal.calls where has_text);

-- These are judged again if they ever come back.
update internal.displaced set was = null, now = null;

-- A version's `was` comes from one of the ten calls before it.
update internal.versions set was = null, now = null
where call_no in (
    select call_no from internal.calls
    where variant is not null and started_at is not null
    qualify not bool_and(has_text) over (partition by template_id order by started_at, call_no rows 10 preceding)
);

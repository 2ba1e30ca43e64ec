-- After calls or their text were dropped: removes what was derived from them, and every excerpt of that text.
delete from internal.savings where call_no not in (select call_no from internal.calls);
delete from internal.versions where call_no not in (select call_no from internal.calls);
delete from internal.templates where template_id not in (
    select template_id from internal.calls union select template_id from internal.displaced
);
delete from internal.template_aliases where template_id not in (select template_id from internal.templates);
delete from internal.alerts where not is_delivered and contains(payload, '"was"');

update internal.calls set was = null
where was is not null and reference_request_id not in (select request_id from internal.calls where has_text);

update internal.versions set was = null, now = null
where call_no in (
    select call_no from internal.calls
    qualify not (has_text and coalesce(lag(has_text) over (partition by template_id order by started_at), false))
);

update internal.templates set name = null
where basis = 'discovered' and template_id not in (select template_id from internal.calls where has_text);

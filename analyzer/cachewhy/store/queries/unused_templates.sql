-- Removes the templates whose calls have all gone.
delete from internal.templates where template_id not in (select template_id from internal.calls);
delete from internal.template_aliases where template_id not in (select template_id from internal.templates)

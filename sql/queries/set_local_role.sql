-- Switch to :role until the transaction ends. The search path is set explicitly, because its
-- "$user" would change with the role.
SELECT set_config('search_path', string_agg(quote_ident(name), ','), true),
       set_config('role', :role, true)
FROM unnest(current_schemas(false)) AS name

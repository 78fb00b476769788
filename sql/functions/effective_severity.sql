CREATE OR REPLACE FUNCTION effective_severity(severity text, density_support text) RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN density_support IS DISTINCT FROM 'supported' THEN severity
    WHEN severity = 'error' THEN 'warning'
    ELSE 'note'
END;

COMMENT ON FUNCTION effective_severity IS
    'severity, or one level lower if density_support is supported.';

CREATE OR REPLACE FUNCTION finding_severity(severity text, density_support text, shift integer)
RETURNS text
IMMUTABLE PARALLEL SAFE
RETURN CASE
    WHEN density_support = 'supported' AND shift IS NOT NULL THEN 'note'
    ELSE effective_severity(severity, density_support)
END;

COMMENT ON FUNCTION finding_severity IS
    'effective_severity, or note for a register shift where the density confirms the model.';

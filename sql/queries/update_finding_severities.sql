-- Update the severity, evidence and message of the findings in the JSON :rows, identified by ctid.
UPDATE entry_findings AS f
SET (severity, own_severity, evidence, message) = (n.severity, n.own_severity, n.evidence, n.message)
FROM json_to_recordset(:rows)
    AS n (row tid, severity text, own_severity text, evidence text, message text)
WHERE f.ctid = n.row

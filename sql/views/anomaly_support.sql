CREATE OR REPLACE VIEW anomaly_support AS
SELECT method, band, sum(n_fitted) AS entries, sum(anomalies)::bigint AS anomalies,
       sum(supported_anomalies)::bigint AS supported_anomalies,
       sum(unsupported_anomalies)::bigint AS unsupported_anomalies,
       percent(sum(supported_anomalies), sum(anomalies)) AS pct_supported,
       percent(sum(unsupported_anomalies), sum(anomalies)) AS pct_unsupported,
       reference, hbos_version, density_data, density_version
FROM packed_resolution_totals
WHERE n_fitted > 0
GROUP BY method, band, reference, hbos_version, density_data, density_version
ORDER BY method, band_order(band), reference, density_data;

COMMENT ON VIEW anomaly_support IS
    'The share of HBOS anomalies that the density supports, over all chains of the PDB entries that valdb has fitted.';
CALL comment_shared_columns('anomaly_support');
COMMENT ON COLUMN anomaly_support.entries IS 'The entries with an anomaly that has a fit.';
COMMENT ON COLUMN anomaly_support.anomalies IS 'As in entry_density.';
COMMENT ON COLUMN anomaly_support.supported_anomalies IS 'As in entry_density.';
COMMENT ON COLUMN anomaly_support.unsupported_anomalies IS 'As in entry_density.';
COMMENT ON COLUMN anomaly_support.pct_supported IS 'The percentage of anomalies in clear density.';
COMMENT ON COLUMN anomaly_support.pct_unsupported IS
    'The percentage in poor density. The density cannot tell for the rest.';

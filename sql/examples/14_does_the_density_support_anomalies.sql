-- What share of HBOS anomalies does the density support? (Chen & He 2018, Figure 2)
SELECT method, band, entries, anomalies, pct_supported, pct_unsupported, reference
FROM anomaly_support;

"""The sums behind the metrics. The report uses them directly, as torchmetrics is slow to import."""

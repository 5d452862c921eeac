"""What the server counts for Prometheus. No label takes its value from a request."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

BATCH_SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Metrics:
    """One server's metrics, in a registry of their own."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("mtlhate_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram("mtlhate_request_seconds", "Time to answer a request.", ["route"], registry=registry)
        self.posts = Counter("mtlhate_posts", "Posts scored.", ["outcome"], registry=registry)
        self.batches = Histogram("mtlhate_batch_posts", "Posts in a batch.", buckets=BATCH_SIZES, registry=registry)
        self.queued = Gauge(
            "mtlhate_queued_posts", "Unanswered posts. A long one counts as several.", registry=registry
        )

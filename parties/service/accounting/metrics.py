"""Prometheus metrics and the health check, over HTTP. No label holds a client's address or a secret."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, make_wsgi_app, start_http_server

from ....errors import UsageError
from ....transport.endpoints import explain, format_endpoint
from ..access.tokens import Grant
from .reports import Left

BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300)


class Metrics:
    """The server's figures. Those for named tokens are series of their own, beside the totals."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "deadpan", "registry": self.registry}
        self.connections = Gauge("connections", "Clients admitted now.", **ours)
        self.waiting = Gauge("queries_waiting", "Queries that wait for memory now.", **ours)
        self.restarts = Counter("worker_restarts", "Workers replaced.", **ours)
        self.swaps = Counter("model_swaps", "Changes of model that were tried.", ["outcome"], **ours)
        self._closed = Counter("connections_closed", "Connections that ended.", ["outcome"], **ours)
        self._queries = Counter("queries", "Inputs answered.", ["suite"], **ours)
        self._seconds = Histogram("query_seconds", "Time to answer.", ["suite"], buckets=BUCKETS, **ours)
        self._over_rate = Counter("queries_over_rate", "Queries held or refused by the rate limit.", **ours)
        self._sent = Counter("sent_bytes", "Bytes sent on connections that ended.", **ours)
        self._received = Counter("received_bytes", "Bytes received on connections that ended.", **ours)
        self._token_queries = Counter("token_queries", "Inputs answered, by token.", ["token"], **ours)
        self._token_over_rate = Counter(
            "token_queries_over_rate", "Queries held or refused, by token.", ["token"], **ours
        )
        self._token_closed = Counter(
            "token_connections_closed", "Connections that ended, by token.", ["token", "outcome"], **ours
        )

    def count_query(self, suite: str, grant: Grant | None, count: int, seconds: float) -> None:
        """Count an answered query of `count` inputs."""
        self._queries.labels(suite).inc(count)
        self._seconds.labels(suite).observe(seconds)
        if grant:
            self._token_queries.labels(grant.name).inc(count)

    def count_over_rate(self, grant: Grant | None) -> None:
        """Count a query that the rate limit held or refused."""
        self._over_rate.inc()
        if grant:
            self._token_over_rate.labels(grant.name).inc()

    def count_closed(self, left: Left, grant: Grant | None) -> None:
        """Count a connection that has ended, and its traffic."""
        self._closed.labels(left.outcome).inc()
        self._sent.inc(left.bytes_sent)
        self._received.inc(left.bytes_received)
        if grant:
            self._token_closed.labels(grant.name, left.outcome).inc()

    @contextmanager
    def published(self, host: str, port: int, is_healthy: Callable[[], bool]) -> Iterator[str]:
        """Serve /metrics and /health, and give the URL to which those paths are added."""
        show_metrics = make_wsgi_app(self.registry)

        def respond(request: Any, start_response: Any) -> Iterable[bytes]:
            if request["PATH_INFO"] != "/health":
                return show_metrics(request, start_response)
            status = "200 OK" if is_healthy() else "503 Service Unavailable"
            start_response(status, [("Content-Type", "text/plain")])
            return [f"{status}\n".encode()]

        try:
            server, _ = start_http_server(port, host, self.registry)
        except OSError as error:
            place = format_endpoint(host, port)
            raise UsageError(f"cannot serve metrics on {place}: {explain(error)}") from None
        server.set_app(respond)
        with server:
            try:
                yield f"http://{format_endpoint(host, server.server_port)}"
            finally:
                server.shutdown()

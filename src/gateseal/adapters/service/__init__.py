"""The warm service, and the tiny client that hooks use to reach it."""

from gateseal.adapters.service.lifecycle import stop_service
from gateseal.adapters.service.server import serve, serving_cycle, serving_run

__all__ = ["serve", "serving_cycle", "serving_run", "stop_service"]

"""The only code that knows SQL. Times are whole microseconds since 1970, UTC."""

from brothwatch.store.database import Database, Store, StoreFailure, StoreUnavailableError
from brothwatch.store.reading import Snapshot
from brothwatch.store.writing import Transaction

__all__ = ["Database", "Snapshot", "Store", "StoreFailure", "StoreUnavailableError", "Transaction"]

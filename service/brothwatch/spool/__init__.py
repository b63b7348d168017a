"""What drivers have told and the database does not have yet: kept on disk, and sent on in order.

The service and the collector both use it, so it imports neither the engine nor the store.
"""

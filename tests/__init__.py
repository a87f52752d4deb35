import os

# No test may touch the user's own cache. Those that need one name a folder of their own.
os.environ["EDGERT_CACHE"] = os.environ.get("EDGERT_TEST_CACHE", "off")

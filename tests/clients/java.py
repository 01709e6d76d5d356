"""The Java client."""

from pathlib import Path

FETCH = Path(__file__).with_name("Fetch.java")
QUICK_START = "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"

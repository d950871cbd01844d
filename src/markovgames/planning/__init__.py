"""From an estimate to a plan, and to where more calls would help most. Nothing here makes one."""

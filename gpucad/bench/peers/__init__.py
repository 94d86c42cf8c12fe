"""The same jobs done with other libraries, to be timed beside ours."""

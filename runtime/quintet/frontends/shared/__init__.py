"""What all front ends share: the transcript view of events, tool labels, and the words for checks and verdicts."""

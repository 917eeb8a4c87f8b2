"""How a pipeline stands: its nights, what needs attention, and the messages that say so."""

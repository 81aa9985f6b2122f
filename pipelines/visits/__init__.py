"""From a person's traces to their days: stays, places, local time and anchors."""

"""All that depends on time: the room's scheduling, tracking, identity and pooled diagnoses."""

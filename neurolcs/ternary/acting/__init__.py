"""Learning rewards and acting on them: what MCSL and YCSL add to anticipation."""

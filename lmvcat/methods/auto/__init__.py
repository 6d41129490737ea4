"""`auto`: a calibrated blend of varied methods, which needs no tuning and no validation rows."""

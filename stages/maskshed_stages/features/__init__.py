"""What can be said of frames without knowing their objects: pictures, flow, regions and cuts."""

import "./editor.css";
import "./panel.css";

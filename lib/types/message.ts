/** A chat message in OpenAI's shape. Other fields reach the chat template as they are. */
export interface Message {
  role: string;
  content?: string | null | readonly { type: 'text'; text: string }[];
  name?: string;
  tool_call_id?: string;
  tool_calls?: readonly {
    id: string;
    type: 'function';
    function: { name: string; arguments: string };
  }[];
}
